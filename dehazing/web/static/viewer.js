// Draws `state.frame`, with its labels, and says when it is out of date.

import { getElement, setText } from "./dom.js";
import { isFrameCurrent } from "./frames.js";
import { getCurrentPhoto, getOpenPhotos, state, subscribe, updateState } from "./state.js";

const imagesByCanvasId = new Map();
let labelledFrame;
let labelledPhotos;

function drawImage(canvasId, image) {
  const canvas = getElement(canvasId);
  canvas.hidden = !image;
  if (!image || image === imagesByCanvasId.get(canvasId)) return;
  imagesByCanvasId.set(canvasId, image);
  if (canvas.width !== image.width || canvas.height !== image.height) {
    canvas.width = image.width;
    canvas.height = image.height;
  }
  canvas.getContext("2d", { alpha: false }).putImageData(image, 0, 0);
}

/** Return the frame's [width, height] in CSS pixels. It follows from what the server rendered. */
function computeFrameSize({ request: { view }, details: { rect } }) {
  const fittedScale = Math.min(view.pixelRatio, view.width / rect.width, view.height / rect.height);
  const scale = (view.zoomCentre ? 1 : fittedScale) / view.pixelRatio;
  return [rect.width * scale, rect.height * scale];
}

function renderImages(frame) {
  const element = getElement("frame");
  element.hidden = !frame?.details;
  if (element.hidden) return;
  const { view } = frame.request;
  drawImage("after", frame.after);
  drawImage("before", frame.before);
  const [width, height] = computeFrameSize(frame);
  element.style.width = `${width}px`;
  element.style.height = `${height}px`;
  element.classList.toggle("zoomed", Boolean(view.zoomCentre));
  getElement("divider").hidden = !frame.before;
  setText(getElement("after-label"), view.showsHazeMap ? "Haze map" : "After");
}

function renderHeader(frame) {
  if (frame === labelledFrame && state.photos === labelledPhotos) return;
  labelledFrame = frame;
  labelledPhotos = state.photos;
  const photo = frame?.request.photo;
  const photos = getOpenPhotos();
  const index = photos.findIndex(({ key }) => key === photo?.key);
  const facts = [];
  if (index >= 0) facts.push(`${index + 1} of ${photos.length}`);
  if (frame?.details) facts.push(`${frame.details.width} × ${frame.details.height}`);
  document.title = photo?.name ?? "dehaze";
  setText(getElement("photo-name"), document.title);
  setText(getElement("photo-info"), facts.join(" · "));
}

/** Return the body's data-state: "empty", "loading", "updating", "error" or "ready". */
function getUiState(photo, frame) {
  if (!photo) return "empty";
  if (photo.key !== frame?.request.photo.key) return "loading";
  if (!isFrameCurrent()) return "updating";
  return frame.error ? "error" : "ready";
}

/** Return the [title, message] that stand in place of the image, or null. */
function getNotice(photo, frame) {
  if (!photo) return ["Drop photos or a directory here", "Or choose “Add”."];
  return frame?.error ? ["This photo cannot be shown", frame.error] : null;
}

function getBusyText(photo, frame, uiState) {
  if (!state.isBusy || !["loading", "updating"].includes(uiState)) return "";
  return photo.key === frame?.request.photo.key ? "Updating…" : `Opening ${photo.name}…`;
}

function renderViewer() {
  const photo = getCurrentPhoto();
  const frame = photo && state.frame;
  const uiState = getUiState(photo, frame);
  document.body.dataset.state = uiState;
  document.body.dataset.exact = uiState === "ready" && !state.frame.details.isApproximate;
  renderImages(frame);
  renderHeader(frame);

  const notice = getNotice(photo, frame);
  getElement("notice").hidden = !notice;
  setText(getElement("notice-title"), notice?.[0] ?? "");
  setText(getElement("notice-message"), notice?.[1] ?? "");

  const busyText = getBusyText(photo, frame, uiState);
  getElement("viewport").ariaBusy = Boolean(busyText);
  setText(getElement("busy"), busyText);
  getElement("disconnected").hidden = state.isConnected;
}

function measureViewport() {
  const { clientWidth, clientHeight } = getElement("viewport");
  const width = Math.floor(clientWidth * devicePixelRatio);
  const height = Math.floor(clientHeight * devicePixelRatio);
  updateState({ viewport: { width, height, pixelRatio: devicePixelRatio } });
}

/** Measure the viewport when the window moves to a screen with another pixel ratio. */
function watchPixelRatio() {
  measureViewport();
  const query = matchMedia(`(resolution: ${devicePixelRatio}dppx)`);
  query.addEventListener("change", watchPixelRatio, { once: true });
}

/** Keep the viewer up to date. */
export function initializeViewer() {
  subscribe(renderViewer);
  new ResizeObserver(measureViewport).observe(getElement("viewport"));
  watchPixelRatio();
}

// Requests the frame that the state describes. A frame holds an image and all that is said about
// it, so the two reach the screen together.

import { createJsonOptions, sendJson, sendRequest } from "./api.js";
import {
  getAdjacentPhoto, getCurrentPhoto, getSettings, state, subscribe, updateState,
} from "./state.js";
import { clamp, isEqual } from "./values.js";

const FITTED_MARGIN_CSS_PIXELS = 24; // The sum of both sides.
const REFINEMENT_DELAY_MS = 120; // A draft is refined when the settings have rested this long.
const EXACT_DELAY_MS = 1000; // After this further rest, a large photo is dehazed at full size.
const BUSY_DELAY_MS = 250;
// A draft's size follows the time that the last one took, since that depends on the computer, the
// colour space and the controls in use.
const MIN_DRAFT_PIXELS = 31_250;
const MAX_DRAFT_PIXELS = 1_000_000;
const SLOW_DRAFT_MS = 36;
const FAST_DRAFT_MS = 17;
const HEADER_LENGTH_BYTES = 4;
const BYTES_PER_PIXEL = 4;

/**
 * @typedef {object} Frame It has either an `error` or the other optional members.
 * @property {object} request What `describeRequest` returned for it.
 * @property {string} [error]
 * @property {object} [details] See `FrameDetails` in frames.py.
 * @property {ImageData} [after]
 * @property {ImageData} [before] The hazy photo, if the request has `view.isComparing`.
 */

let activeFetch = null; // Only one runs at a time, so a drag does not build up a queue.
let refinementTimer;
let draftPixels = 250_000;

/** Return everything on which the frame depends, or null if there is nothing to show. */
function describeRequest() {
  const photo = getCurrentPhoto();
  if (!photo || !state.viewport) return null;
  const settings = getSettings(photo);
  const { isComparing, showsHazeMap, showsClipping, showsMask, zoomCentre, viewport } = state;
  const margin = zoomCentre ? 0 : Math.ceil(FITTED_MARGIN_CSS_PIXELS * viewport.pixelRatio);
  return {
    photo: { key: photo.key, name: photo.name, version: photo.version },
    setVersion: settings.together ? state.setVersion : null,
    // The command depends on the files that saving writes.
    isSaved: isEqual(photo.savedSettings, settings),
    settings,
    overlays: { showsClipping, showsMask },
    view: {
      isComparing,
      showsHazeMap,
      zoomCentre,
      width: Math.max(1, viewport.width - margin),
      height: Math.max(1, viewport.height - margin),
      pixelRatio: viewport.pixelRatio,
    },
  };
}

/** Return whether the frame on the screen is complete, and is the one that the state describes. */
export function isFrameCurrent() {
  const { frame } = state;
  return Boolean(frame) && !frame.details?.isDraft && isEqual(frame.request, describeRequest());
}

/** Return the details of the frame on the screen if it shows the current photo, or else null. */
export function getCurrentDetails() {
  const { frame } = state;
  return (frame?.request.photo.key === getCurrentPhoto()?.key && frame?.details) || null;
}

/** Split a response of `Frame.to_bytes` into its details and images. */
function decodeFrame(buffer) {
  const headerLength = new DataView(buffer).getUint32(0);
  const header = new Uint8Array(buffer, HEADER_LENGTH_BYTES, headerLength);
  const { details, imageSizes } = JSON.parse(new TextDecoder().decode(header));
  let offset = HEADER_LENGTH_BYTES + headerLength;
  const [after, before] = imageSizes.map(([width, height]) => {
    const samples = new Uint8ClampedArray(buffer, offset, width * height * BYTES_PER_PIXEL);
    offset += samples.length;
    return new ImageData(samples, width, height);
  });
  return { details, after, before };
}

async function downloadFrame(request, { allowsDraft, isExact }, signal) {
  const previous = state.frame;
  const beforeId = previous?.before ? previous.details.beforeId : null;
  const options = createJsonOptions("POST", {
    ...request,
    beforeId,
    isExact,
    draftPixels: allowsDraft ? draftPixels : null,
  });
  try {
    const response = await sendRequest(`photos/${request.photo.key}/frame`, { ...options, signal });
    const { details, after, before } = decodeFrame(await response.arrayBuffer());
    const keepsBefore = details.beforeId === beforeId;
    return { request, details, after, before: keepsBefore ? previous?.before : before };
  } catch (error) {
    return { request, error: error.message };
  }
}

/** Have the server decode the next photo. A failure is reported when that photo is opened. */
function prefetchNextPhoto() {
  const photo = getAdjacentPhoto(1);
  if (photo) sendJson("POST", `photos/${photo.key}/prefetch`, getSettings(photo)).catch(() => {});
}

function adaptDraftSize(elapsedMs) {
  if (elapsedMs > SLOW_DRAFT_MS) draftPixels /= 2;
  else if (elapsedMs < FAST_DRAFT_MS) draftPixels *= 2;
  draftPixels = clamp(draftPixels, MIN_DRAFT_PIXELS, MAX_DRAFT_PIXELS);
}

async function fetchFrame(request, { allowsDraft = false, isRefinement = false, isExact = false }) {
  const controller = new AbortController();
  activeFetch = { request, controller, isRefinement };
  // While an exact frame is computed, the one on the screen already shows the current settings.
  const busyTimer = isExact ? null : setTimeout(() => updateState({ isBusy: true }), BUSY_DELAY_MS);
  const startTime = performance.now();
  const frame = await downloadFrame(request, { allowsDraft, isExact }, controller.signal);
  if (allowsDraft) adaptDraftSize(performance.now() - startTime);
  clearTimeout(busyTimer);
  activeFetch = null;
  if (controller.signal.aborted || request.photo.key !== getCurrentPhoto()?.key) {
    updateState({}); // This starts the next request, and a busy indicator stays on for it.
    return;
  }
  const isNewPhoto = request.photo.key !== state.frame?.request.photo.key;
  updateState({ frame, isBusy: false });
  if (isNewPhoto) prefetchNextPhoto();
}

/** Return whether `request` differs from the frame on the screen only in its settings. */
function isAdjustment(request) {
  const shown = state.frame?.details && state.frame.request;
  return Boolean(shown) && isEqual(shown.photo, request.photo) && isEqual(shown.view, request.view)
    && !isEqual(shown.settings, request.settings) && !request.settings.together;
}

function requestFrame() {
  const request = describeRequest();
  clearTimeout(refinementTimer);
  if (activeFetch) {
    const { together } = activeFetch.request.settings; // Matching a set may take minutes.
    const isAbortable = activeFetch.isRefinement || (together && !request?.settings.together);
    if (isAbortable && !isEqual(activeFetch.request, request)) activeFetch.controller.abort();
  } else if (request && !isEqual(request, state.frame?.request)) {
    fetchFrame(request, { allowsDraft: isAdjustment(request) });
  } else if (request && state.frame.details?.isDraft) {
    const refineFrame = () => fetchFrame(request, { isRefinement: true });
    refinementTimer = setTimeout(refineFrame, REFINEMENT_DELAY_MS);
  } else if (request && state.frame.details?.isApproximate) {
    const fetchExactFrame = () => fetchFrame(request, { isRefinement: true, isExact: true });
    refinementTimer = setTimeout(fetchExactFrame, EXACT_DELAY_MS);
  }
}

/** Request a frame whenever the one on the screen is out of date. */
export function initializeFrames() {
  subscribe(requestFrame);
}

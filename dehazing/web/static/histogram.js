// The histogram, the clipping warnings and the haze score of the frame on the screen.

import { bindButton } from "./buttons.js";
import { getElement, setText } from "./dom.js";
import { getCurrentPhoto, requirePhoto, state, subscribe, updateState } from "./state.js";

const CLIPPING_WARNING_FRACTION = 0.001;
const ENDS = ["shadows", "highlights"];

let drawnDetails;

/** Draw one polygon for each channel, in an SVG whose view box is the unit square. */
function drawHistogram(countsByChannel = []) {
  // The square root keeps the rest visible beside the peak of a uniform sky.
  const peak = Math.sqrt(Math.max(1, ...countsByChannel.flat()));
  getElement("histogram").querySelectorAll("polygon").forEach((polygon, channel) => {
    const counts = countsByChannel[channel] ?? [];
    const points = counts.map((count, index) =>
      `${index / (counts.length - 1)},${1 - Math.sqrt(count) / peak}`);
    polygon.setAttribute("points", `0,1 ${points.join(" ")} 1,1`);
  });
}

function formatHazeScore(details) {
  const parts = [];
  if (Number.isFinite(details?.hazeScore)) parts.push(`Haze score ${details.hazeScore.toFixed(2)}`);
  if (details?.isAlreadyClear) parts.push("Already clear");
  return parts.join(" · ");
}

function renderHistogram() {
  const details = getCurrentPhoto() && state.frame?.details;
  if (details === drawnDetails) return;
  drawnDetails = details;
  drawHistogram(details?.histogram.counts);
  for (const end of ENDS) {
    const fraction = details?.histogram[end] ?? 0;
    const isClipped = fraction >= CLIPPING_WARNING_FRACTION;
    setText(getElement(end), isClipped ? `${(100 * fraction).toFixed(1)}% clipped` : "");
  }
  setText(getElement("haze-score"), formatHazeScore(details));
}

/** Keep the histogram up to date. A click on it marks the clipped pixels in the photo. */
export function initializeHistogram() {
  bindButton("clipping", {
    onClick: () => updateState({ showsClipping: !state.showsClipping }),
    isPressed: () => state.showsClipping,
    getInactiveReason: () =>
      requirePhoto() ?? (state.showsHazeMap ? "Clipping is not marked in the haze map." : null),
  });
  subscribe(renderHistogram);
}

// Messages, which float over the photo so that they are on screen at any size.

import { cloneTemplate, getElement, setText } from "./dom.js";

const STATUS_TIMEOUT_MS = 8000;

let statusTimer;

/** Show `text` for a while, instead of the previous status. It may have several lines. */
export function showStatus(text) {
  setText(getElement("status"), text);
  clearTimeout(statusTimer);
  statusTimer = setTimeout(() => setText(getElement("status"), ""), STATUS_TIMEOUT_MS);
}

/** Show each of `texts` until the user dismisses it. One that is already shown is not repeated. */
export function showErrors(texts) {
  const list = getElement("error-list");
  const shownTexts = new Set([...list.children].map((item) => item.textContent));
  for (const text of new Set(texts).difference(shownTexts)) {
    const item = cloneTemplate("list-item-template");
    item.textContent = text;
    list.append(item);
  }
  getElement("errors").hidden = !list.hasChildNodes();
}

/** Let the user dismiss the errors. */
export function initializeMessages() {
  getElement("dismiss-errors").onclick = () => {
    getElement("error-list").replaceChildren();
    getElement("errors").hidden = true;
  };
}

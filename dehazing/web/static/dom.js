// DOM access that the other modules share.

export const PRIMARY_BUTTON = 0;

/** Return the element of index.html that has `id`. */
export function getElement(id) {
  return document.getElementById(id);
}

/** Return a copy of the element in the template that has `id`. */
export function cloneTemplate(id) {
  return document.importNode(getElement(id).content.firstElementChild, true);
}

/** Set an element's text unless it is unchanged, which would clear a selection or be read aloud. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

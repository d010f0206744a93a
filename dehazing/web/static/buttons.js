// Buttons that say why they have no effect. A disabled button could not, on a touch screen.

import { getElement } from "./dom.js";
import { showStatus } from "./messages.js";
import { subscribe } from "./state.js";

/**
 * Give a button its action, and keep its appearance up to date.
 * @param {string} id
 * @param {object} behaviour
 * @param {() => void} behaviour.onClick
 * @param {() => ?string} [behaviour.getInactiveReason] Why it has no effect now, if it has none.
 * @param {() => boolean} [behaviour.isPressed] For a toggle button.
 */
export function bindButton(id, { onClick, getInactiveReason = () => null, isPressed }) {
  const button = getElement(id);
  const { title } = button;
  button.onclick = () => {
    const reason = getInactiveReason();
    if (reason) showStatus(reason);
    else onClick();
  };
  subscribe(() => {
    const reason = getInactiveReason();
    button.ariaDisabled = Boolean(reason);
    button.title = reason || title;
    if (isPressed) button.ariaPressed = isPressed();
  });
}

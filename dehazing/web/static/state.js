// All of the web UI's state. Other modules change it only through `updateState`, and derive what
// they display from it in a subscriber. No label is set anywhere else, so none can become stale.

/**
 * @typedef {object} Photo As `Routes.get_state` describes it.
 * @property {string} key Identifies the photo to the server.
 * @property {string} name
 * @property {string} version It changes when the file does.
 * @property {?object} savedSettings The settings of the result on disk, if that is still valid.
 *
 * @typedef {Object<string, object>} Records The values that differ from the defaults, by the key
 *   of a photo or of the photo set.
 */

export const state = {
  /** The server's constants: see `Routes.get_config`. */
  config: null,
  /** @type {Photo[]} In the film strip's order, with the removed ones. */
  photos: [],
  /** It changes when a photo of the set is added, removed or edited on disk. */
  setVersion: "",
  /** @type {Records} What the server has stored. */
  records: {},
  /** @type {Records[]} The changes that the server has not confirmed yet, oldest first. */
  pendingChanges: [],
  /** @type {?Records} The change of a drag that is in progress. */
  liveChange: null,
  undoStack: [],
  redoStack: [],
  selectedKey: location.hash.slice(1),

  isComparing: true,
  showsHazeMap: false,
  showsClipping: false,
  showsMask: false,
  /** At 100%, the centre as [x, y] in fractions of the photo's size; otherwise null. */
  zoomCentre: null,
  /** "brush", "gradient", "depth", "eyedropper" or null. */
  tool: null,
  /** The `width` and `height` of the viewport in device pixels, and the `pixelRatio`. */
  viewport: null,

  /** @type {?import("./frames.js").Frame} What is on the screen. */
  frame: null,
  /** Whether the next frame is taking long enough for a busy indicator. */
  isBusy: false,
  isConnected: true,
  /** The SaveProgress (see saving.py) of the running save task, or null. */
  saveProgress: null,
};

const subscribers = [];

/** Call `subscriber` after every update of the state. */
export function subscribe(subscriber) {
  subscribers.push(subscriber);
}

/** Assign the members of `changes` to the state, and call the subscribers. */
export function updateState(changes) {
  Object.assign(state, changes);
  for (const subscriber of subscribers) subscriber();
}

/** Return the values for `key`: the defaults, the stored values, and then this tab's changes. */
export function getRecord(key) {
  const layers = [state.records, ...state.pendingChanges, state.liveChange];
  return Object.assign({}, state.config.defaults, ...layers.map((layer) => layer?.[key]));
}

/** Return whether the photos are dehazed as one set, as with --together. */
export function isTogether() {
  return getRecord(state.config.setKey).together;
}

/** Return the key of the record that holds the settings of `photo`. */
export function getSettingsKey(photo) {
  return isTogether() ? state.config.setKey : photo.key;
}

/** Return everything that the user has chosen and that affects the result of `photo`. */
export function getSettings(photo) {
  const { removed, ...settings } = getRecord(getSettingsKey(photo));
  return settings;
}

/** Return whether the user has removed `photo` from the film strip. */
export function isRemoved(photo) {
  // This runs for every photo, and few have a record.
  const hasRecord = photo.key in state.records || state.pendingChanges.length > 0;
  return hasRecord && getRecord(photo.key).removed;
}

/** Return the photos of the film strip. */
export function getOpenPhotos() {
  return state.photos.filter((photo) => !isRemoved(photo));
}

/** Return the selected photo, or its nearest neighbour if it was removed, or undefined. */
export function getCurrentPhoto() {
  const index = Math.max(0, state.photos.findIndex(({ key }) => key === state.selectedKey));
  const isOpen = (photo) => !isRemoved(photo);
  return state.photos.slice(index).find(isOpen) ?? state.photos.findLast(isOpen);
}

/** Return the current photo's settings, or the defaults if no photo is open. */
export function getCurrentSettings() {
  const photo = getCurrentPhoto();
  return photo ? getSettings(photo) : state.config.defaults;
}

/** Return the photo at `offset` from the current one, or undefined beyond either end. */
export function getAdjacentPhoto(offset) {
  const photos = getOpenPhotos();
  return photos[photos.indexOf(getCurrentPhoto()) + offset];
}

/** Return why a control that needs a photo has no effect, or null. */
export function requirePhoto() {
  return getCurrentPhoto() ? null : "Add a photo first.";
}

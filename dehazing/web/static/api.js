// Requests to the dehaze-ui server. A failure becomes an Error whose message is fit for the user.

const MAX_KEEPALIVE_BYTES = 30_000; // Browsers allow 64 KiB for all such requests together.

/** The server did not respond. */
export class ConnectionError extends Error {
  message = "dehaze-ui has stopped. Start it again, and open the URL that it prints.";
}

/**
 * Send a request.
 * @param {string} path Relative to the document's URL, which contains the token.
 * @param {RequestInit} [options] The options of `fetch`.
 * @returns {Promise<Response>} Rejects if the server is unreachable or returns an error.
 */
export async function sendRequest(path, options = {}) {
  let response;
  try {
    response = await fetch(path, options);
  } catch {
    throw new ConnectionError();
  }
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/**
 * Return the options of `fetch` for a JSON body.
 * @param {string} method
 * @param {object} value
 * @returns {RequestInit}
 */
export function createJsonOptions(method, value) {
  return { method, headers: { "Content-Type": "application/json" }, body: JSON.stringify(value) };
}

/**
 * Send a GET request, and parse the response as JSON.
 * @param {string} path
 * @returns {Promise<object>}
 */
export async function fetchJson(path) {
  return (await sendRequest(path)).json();
}

/**
 * Send `value` as JSON, and parse the response as JSON. A small request outlives a closed tab.
 * @param {string} method
 * @param {string} path
 * @param {object} [value]
 * @returns {Promise<object>}
 */
export async function sendJson(method, path, value = {}) {
  const options = createJsonOptions(method, value);
  options.keepalive = options.body.length < MAX_KEEPALIVE_BYTES;
  return (await sendRequest(path, options)).json();
}

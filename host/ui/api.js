// Requests to `tagwire ui`.

// Unlike a cookie, this storage belongs to one port, and is sent to nobody by itself.
const TOKEN = "tagwire.token";

export class Failure extends Error {
  /**
   * @param {number} status It is 0 if `tagwire ui` has not answered.
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Moves the token out of the address, which can then be shared. */
export function takeToken() {
  const token = /^#token=(\w+)$/.exec(location.hash)?.[1];
  if (token) {
    localStorage.setItem(TOKEN, token);
    history.replaceState(null, "", "#/images");
  }
  return Boolean(token);
}

/**
 * Gets JSON or, with a `body`, posts it.
 * @template T
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<T>}
 */
export async function request(path, body) {
  const headers = { authorization: `Bearer ${localStorage.getItem(TOKEN)}` };
  const options = body ? { method: "POST", body: JSON.stringify(body) } : {};
  const response = await fetch(`/api/${path}`, { headers, ...options }).catch(() => {
    throw new Failure(0, "tagwire ui does not answer.");
  });
  if (!response.ok) throw new Failure(response.status, await response.text());
  return response.json();
}

/**
 * @param {unknown} error
 * @returns {Failure}
 */
export function asFailure(error) {
  return error instanceof Failure ? error : new Failure(0, String(error));
}

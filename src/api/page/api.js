// Calls to the server, with the token that this tab was given.

const TOKEN_KEY = "token";

/** The server has answered, but not with what was asked for. */
export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @type {() => boolean} */
export const hasToken = () => sessionStorage.getItem(TOKEN_KEY) !== null;
/** @type {() => void} */
export const forgetToken = () => sessionStorage.removeItem(TOKEN_KEY);
/** @type {(token: string) => void} */
export const keepToken = (token) => sessionStorage.setItem(TOKEN_KEY, token.replaceAll(/\p{Cc}/gu, "").trim());

/** A header holds bytes, and `fetch` throws at a letter that is none.
 * @type {() => Record<string, string>} */
function credentials() {
  const bytes = new TextEncoder().encode(sessionStorage.getItem(TOKEN_KEY) ?? "");
  const token = Array.from(bytes, (byte) => String.fromCodePoint(byte)).join("");
  return token ? { authorization: `Bearer ${token}` } : {};
}

/** Paths are relative, so that the page also works under a proxy's prefix.
 * @type {(path: string, query?: Record<string, string>, patienceMillis?: number) => Promise<any>} */
export async function get(path, query = {}, patienceMillis = 10_000) {
  const request = { headers: credentials(), signal: AbortSignal.timeout(patienceMillis) };
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, request).catch(() => {
    throw new Error("the server does not answer");
  });
  const body = await response.json().catch(() => {
    // A proxy has answered in its place.
    throw new Error(`the server does not answer (HTTP ${response.status})`);
  });
  if (!response.ok) throw new Refusal(response.status, body.error);
  return body;
}

/** @type {(error: unknown) => string} */
export const causeOf = (error) => (error instanceof Error ? error.message : String(error));

// Asks for the token, as often as it takes.

import { forgetToken, hasToken, keepToken } from "./api.js";
import { byId, inputById } from "./dom.js";

/** Ends when one has been given. If the tab had one, the server has just refused that.
 * @type {() => Promise<void>} */
export function askForToken() {
  const token = inputById("token");
  byId("refusal").textContent = hasToken() ? "That token was not accepted. Check it, and try again." : "";
  forgetToken();
  byId("login").hidden = false;
  token.value = "";
  token.focus();
  return new Promise((resolve) => {
    byId("login").addEventListener("submit", () => {
      keepToken(token.value);
      byId("refusal").textContent = "";
      resolve();
    }, { once: true });
  });
}

byId("login").addEventListener("submit", (event) => event.preventDefault());

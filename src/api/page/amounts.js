// Amounts as people write them. Only a listed token has a symbol, since anyone can make one that is called USDC.

import { element } from "./dom.js";
import { wholeUnits } from "./format.js";
import { aside, copyable, prose } from "./widgets.js";

/** @type {Map<string, KnownAsset>} */
let known = new Map();

/** @type {(of: {chain: string, asset: string}) => string} */
const keyOf = ({ chain, asset }) => `${chain} ${asset}`;

/** @type {(assets: KnownAsset[]) => void} */
export function learnAssets(assets) {
  known = new Map(assets.map((asset) => [keyOf(asset), asset]));
}

/** Whether it is a chain's coin, or a token that is listed or has been.
 * @type {(value: Value) => boolean} */
export const isKnown = (value) => value.asset === "native" || known.has(keyOf(value));

/** @type {(value: Value) => Content[]} */
export function amount(value) {
  const { symbol = null, decimals = null } = known.get(keyOf(value)) ?? {};
  const name = symbol ?? (value.asset === "native" ? "native" : "");
  const token = name ? prose(name) : element("span", isKnown(value) ? "" : "unlisted ", copyable(value.asset, "token"));
  if (value.token_id) {
    return [element("strong", `${value.amount} × NFT `, copyable(value.token_id, "NFT's number")), aside(token)];
  }
  if (decimals === null) {
    return [element("strong.amount", value.amount), aside("in the smallest unit of"), aside(token)];
  }
  const figure = wholeUnits(value.amount, decimals);
  return name ? [element("strong.amount", `${figure} `, token)] : [element("strong.amount", figure), aside(token)];
}

// Makes a search of what was pasted: from a mail, a spreadsheet, a chat or an explorer's address bar.

/** 64 hex digits, or on Solana a signature, which is longer than any address. */
const HASH = /^((0x)?[0-9a-f]{64}|[0-9a-z]{80,90})$/i;
const BARE_EVM_ADDRESS = /^[0-9a-f]{40}$/i;

/** Of a link, the last of its longest parts. Case is left to the server, since it counts in some spellings.
 * @type {(pasted: string) => string} */
function core(pasted) {
  const text = pasted.replaceAll(/[\s\p{Cf}]/gu, "");
  const parts = text.includes("://") ? text.split(/[/?#&=]/).slice(3) : [text];
  const longest = parts.reduce((best, part) => (part.length >= best.length ? part : best), "");
  return longest.replaceAll(/^\p{P}+|\p{P}+$/gu, "");
}

/** Null if nothing is asked for.
 * @type {(pasted: string) => ?Query} */
export function queryOf(pasted) {
  const text = core(pasted);
  // A hash may come with words around it, as in "TxID: …".
  const hash = [text, ...pasted.split(/[^0-9a-z]+/i)].find((word) => HASH.test(word));
  if (hash) return { tx_hash: hash };
  return text ? { address: BARE_EVM_ADDRESS.test(text) ? `0x${text}` : text } : null;
}

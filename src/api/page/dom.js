// Builds elements, and brings those on the page up to date without replacing them. Text from the server only ever
// becomes text nodes, never markup.

/** @type {(id: string) => HTMLElement} */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @type {(id: string) => HTMLInputElement} */
export const inputById = (id) => /** @type {HTMLInputElement} */ (byId(id));

/** `kind` is a tag and its classes, as in `span.badge.good`.
 * @type {(kind: string, ...content: Content[]) => HTMLElement} */
export function element(kind, ...content) {
  const [tag, ...classes] = kind.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  node.append(...content.filter((part) => part !== ""));
  return node;
}

/** @type {(node: HTMLElement, attributes: Record<string, string>) => HTMLElement} */
export function withAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

/** Says which element of the last refresh this one is, where its place among its siblings does not.
 * @type {(key: string | number, node: HTMLElement) => HTMLElement} */
export const keyed = (key, node) => withAttributes(node, { "data-key": String(key) });

/** @type {(node: Node) => boolean} */
export function isSelected(node) {
  const selection = getSelection();
  return selection !== null && !selection.isCollapsed && selection.containsNode(node, true);
}

/** Makes `parent` hold this content. What stays keeps its focus, its selection, its scroll and whether it is open.
 * @type {(parent: Element, content: Content[]) => void} */
export const show = (parent, content) => updateChildren(parent, element("div", ...content));

/** @type {(parent: Element) => Map<string, ChildNode>} */
function childrenByKey(parent) {
  const children = new Map();
  const counts = new Map();
  for (const child of parent.childNodes) {
    const kind = `${child.nodeName} ${child instanceof HTMLElement ? child.dataset.key : ""}`;
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
    children.set(`${counts.get(kind)} ${kind}`, child);
  }
  return children;
}

/** @type {(shown: Element, fresh: Element) => void} */
function updateChildren(shown, fresh) {
  const [present, wanted] = [childrenByKey(shown), childrenByKey(fresh)];
  for (const [key, child] of present) if (!wanted.has(key)) child.remove();
  let place = shown.firstChild;
  for (const [key, child] of wanted) {
    const old = present.get(key);
    if (old) update(old, child);
    if (old === place) place = old.nextSibling;
    else shown.insertBefore(old ?? child, place);
  }
}

/** Selected text stands still until it is let go.
 * @type {(shown: ChildNode, fresh: ChildNode) => void} */
function update(shown, fresh) {
  if (shown instanceof HTMLElement && fresh instanceof HTMLElement) {
    updateAttributes(shown, fresh);
    updateChildren(shown, fresh);
  } else if (shown.nodeValue !== fresh.nodeValue && !isSelected(shown)) {
    shown.nodeValue = fresh.nodeValue;
  }
}

/** @type {(shown: HTMLElement, fresh: HTMLElement) => void} */
function updateAttributes(shown, fresh) {
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    // The page's security policy forbids the attribute, but not the property.
    if (name === "style") shown.style.cssText = value ?? "";
    else if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
}

// Shows Markdown. markdown-it only parses it, and the elements are made here, so a model's text never becomes HTML.
import { codeBlock } from "./code.js";
import { element } from "./dom.js";

// Links, images and HTML stay as they were written. So do backslashes, which models write mostly in formulas.
const RULES_OFF = ["link", "image", "autolink", "reference", "entity", "escape"];

// This is undefined if the build has no markdown-it.
const parser = window.markdownit?.({ html: false }).disable(RULES_OFF);

export const canShowMarkdown = Boolean(parser);

/** The element for a token that opens one. Its tag is chosen by the parser's rule, and never comes from the text. */
function opened(token) {
  if (token.hidden) return element("span"); // a paragraph in a tight list
  if (token.type === "heading_open") return element("h3"); // the page's own headings are above it
  const node = element(token.tag);
  if (token.tag === "table") node.tabIndex = 0; // it may scroll
  if (token.tag === "ol") node.start = token.attrGet("start") ?? 1;
  const alignment = token.attrGet("style")?.match(/left|center|right/);
  if (alignment) node.style.textAlign = alignment[0];
  return node;
}

/** The node or text for a token that neither opens nor closes an element. */
function leaf(token) {
  switch (token.type) {
    case "inline":
      return fragmentOf(token.children);
    case "fence":
    case "code_block":
      return codeBlock(token.info.trim().split(/\s/)[0], token.content.replace(/\n$/, ""));
    case "code_inline":
      return element("code", {}, token.content);
    case "hr":
      return element("hr");
    case "softbreak":
    case "hardbreak":
      return "\n";
    default:
      return token.content;
  }
}

function fragmentOf(tokens) {
  const open = [document.createDocumentFragment()];
  for (const token of tokens) {
    if (token.nesting > 0) open.push(open.at(-1).appendChild(opened(token)));
    else if (token.nesting < 0) open.pop();
    else open.at(-1).append(leaf(token));
  }
  return open[0];
}

/** Splits tokens into those of each top-level block. */
function blocksOf(tokens) {
  const blocks = [];
  for (const token of tokens) {
    if (token.level === 0 && token.nesting >= 0) blocks.push([]);
    blocks.at(-1).push(token);
  }
  return blocks;
}

const sources = new WeakMap();

/** Blocks that have not changed keep their nodes, and so their selection and focus, while a reply streams. */
export function renderMarkdown(container, text) {
  if (!parser) return container.replaceChildren(element("p", {}, text));
  const lines = text.split(/\r\n?|\n/);
  const blocks = blocksOf(parser.parse(text, {}));
  blocks.forEach((tokens, place) => {
    const source = lines.slice(...tokens[0].map).join("\n");
    const old = container.children[place];
    if (old && sources.get(old) === source) return;
    const node = fragmentOf(tokens).firstChild;
    sources.set(node, source);
    if (old) old.replaceWith(node);
    else container.append(node);
  });
  while (container.children.length > blocks.length) container.lastChild.remove();
}

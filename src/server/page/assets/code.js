// A block of code, coloured by highlight.js if the build has it.
import { copyButton, element } from "./dom.js";

const { hljs } = window;

// A block is coloured again at every frame while it streams, which would make the page slow beyond this length.
const LONGEST_COLOURED = 20000;

const ENTITIES = { "&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&#x27;": "'" };

function highlightedHtml(language, code) {
  const isCurrent = Number.parseInt(hljs.versionString, 10) >= 11;
  if (isCurrent) return hljs.highlight(code, { language, ignoreIllegals: true }).value;
  return hljs.highlight(language, code, true).value; // for the older versions that Debian has
}

/** highlight.js gives HTML, which the page never lets the browser parse. This makes only spans and text of it. */
function spansOf(html) {
  const open = [element("code")];
  for (const [piece, className] of html.matchAll(/<span class="([^"]*)">|<\/span>|[^<]+/g)) {
    if (className !== undefined) open.push(open.at(-1).appendChild(element("span", { className })));
    else if (piece === "</span>") open.pop();
    else open.at(-1).append(piece.replace(/&[^;]+;/g, (entity) => ENTITIES[entity]));
  }
  return open[0];
}

export function codeBlock(language, code) {
  const coloured = code.length <= LONGEST_COLOURED && hljs?.getLanguage(language);
  const text = coloured ? spansOf(highlightedHtml(language, code)) : element("code", {}, code);
  const copy = copyButton("Copy code", () => code);
  const caption = element("figcaption", {}, element("span", {}, language || "text"), copy);
  return element("figure", {}, caption, element("pre", { tabIndex: 0 }, text));
}

// The part of Markdown that chat models use. Anything else, links and HTML included, stays text.
import { copyButton, element } from "./dom.js";

const FENCE = /^(\s*)(`{3,}|~{3,})([^`]*)$/;
const HEADING = /^#{1,6}\s+(.*)/;
const ITEM = /^(\s*)(?:[-*+]|(\d{1,9})[.)])\s+(.*)/;
const RULE = /^\s*(?:-{3,}|\*{3,}|_{3,})\s*$/;
const QUOTE = /^>\s?(.*)/;
const TABLE_DIVIDER = /^\s*\|[\s:|-]+$/;
const INLINE = /``(.+?)``|`([^`]+)`|(?<![\w*])\*\*(?=\S)(.+?)\*\*|(?<![\w*])\*(?=[^\s*])([^*\n]+)(?<=\S)\*(?![\w*])/g;

function inline(text) {
  const parts = [];
  let at = 0;
  for (const match of text.matchAll(INLINE)) {
    const [whole, doubleCode, code, bold, italic] = match;
    parts.push(text.slice(at, match.index));
    if (bold ?? italic) parts.push(element(bold ? "strong" : "em", {}, ...inline(bold ?? italic)));
    else parts.push(element("code", {}, doubleCode ?? code));
    at = match.index + whole.length;
  }
  return [...parts, text.slice(at)];
}

export function codeBlock(language, code) {
  const caption = element("figcaption", {}, element("span", {}, language || "text"), copyButton("Copy code", () => code));
  return element("figure", {}, caption, element("pre", { tabIndex: 0 }, element("code", {}, code)));
}

function fenced([opening, ...lines]) {
  const [, indent, marks, language] = opening.match(FENCE);
  if (lines.length && closes(marks, lines.at(-1))) lines.pop();
  const unindented = lines.map((line) => (line.startsWith(indent) ? line.slice(indent.length) : line));
  return codeBlock(language.trim(), unindented.join("\n"));
}

const closes = (marks, line) => new RegExp(`^\\s*${marks}+\\s*$`).test(line);

function list(lines) {
  const open = [];
  for (const line of lines) {
    const [, indent, number, text] = line.match(ITEM) ?? [];
    if (text === undefined) {
      open.at(-1).node.lastChild.append("\n", ...inline(line.trim()));
      continue;
    }
    while (open.length > 1 && indent.length < open.at(-1).indent) open.pop();
    if (!open.length || indent.length > open.at(-1).indent) {
      const node = element(number ? "ol" : "ul");
      open.at(-1)?.node.lastChild.append(node);
      open.push({ indent: indent.length, node });
    }
    const item = element("li", { className: number ? "numbered" : "" }, ...inline(text));
    if (number) item.value = +number;
    open.at(-1).node.append(item);
  }
  return open[0].node;
}

function table([head, , ...body]) {
  const cells = (line) => line.trim().replace(/^\||\|$/g, "").split(/(?<!\\)\|/);
  const row = (line, tag) =>
    element("tr", {}, ...cells(line).map((cell) => element(tag, {}, ...inline(cell.trim().replaceAll("\\|", "|")))));
  return element("table", { tabIndex: 0 }, row(head, "th"), ...body.map((line) => row(line, "td")));
}

const heading = ([line]) => element("h3", {}, ...inline(line.match(HEADING)[1]));
const rule = () => element("hr");
const quote = (lines) => element("blockquote", {}, ...inline(lines.map((line) => line.match(QUOTE)[1]).join("\n")));
const paragraph = (lines) => element("p", {}, ...inline(lines.join("\n")));

/** The builder of the block that starts at a line. */
function kindAt(lines, at) {
  const line = lines[at];
  if (FENCE.test(line)) return fenced;
  if (HEADING.test(line)) return heading;
  if (RULE.test(line)) return rule;
  if (ITEM.test(line)) return list;
  if (QUOTE.test(line)) return quote;
  if (/^\s*\|/.test(line) && TABLE_DIVIDER.test(lines[at + 1] ?? "")) return table;
  return line.trim() ? paragraph : null;
}

function continues(kind, lines, first, at) {
  if (kind === fenced) return at - 1 === first || !closes(lines[first].match(FENCE)[2], lines[at - 1]);
  if (kind === table) return /^\s*\|/.test(lines[at]);
  const next = kindAt(lines, at);
  if (kind === list) return next === list || (next === paragraph && /^\s/.test(lines[at]));
  return next === kind && (kind === quote || kind === paragraph);
}

const sources = new WeakMap();

/** Blocks that have not changed keep their nodes, and so their selection and focus, while a reply streams. */
export function renderMarkdown(container, text) {
  const lines = text.split(/\r?\n/);
  let place = 0;
  for (let first = 0, end = 1; first < lines.length; first = end++) {
    const kind = kindAt(lines, first);
    if (!kind) continue;
    while (end < lines.length && continues(kind, lines, first, end)) end++;
    const block = lines.slice(first, end);
    const old = container.children[place++];
    if (old && sources.get(old) === block.join("\n")) continue;
    const node = kind(block);
    sources.set(node, block.join("\n"));
    if (old) old.replaceWith(node);
    else container.append(node);
  }
  while (container.children.length > place) container.lastChild.remove();
}

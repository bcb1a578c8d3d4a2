// One reply: what is kept of it, and how it is shown.
import { codeBlock } from "./code.js";
import { copyButton, element } from "./dom.js";
import { renderMarkdown } from "./markdown.js";
import { statsView } from "./stats.js";

const COLOURS = { sampled: "sampled", drafted: "drafted", forced: "filled", predicted: "filled" };

/** `format` is "markdown", "json" or "text". `content` and `reasoning` are lists of [text, origin]. */
export const newReply = (format) => ({
  role: "assistant",
  format,
  content: [],
  reasoning: [],
  tokens: { sampled: 0, drafted: 0, filled: 0 },
});

export const textOf = (pieces) => pieces.map(([text]) => text).join("");

export function takeChunk(reply, chunk) {
  if (chunk.stats) reply.stats = chunk.stats;
  for (const choice of chunk.choices) {
    const colours = choice.origins.map((origin) => COLOURS[origin] ?? "sampled");
    for (const colour of colours) reply.tokens[colour]++;
    const colour = colours.at(-1) ?? "sampled";
    const [content, reasoning] = [choice.delta?.content ?? choice.text, choice.delta?.reasoning_content];
    if (reasoning) reply.reasoning.push([reasoning, colour]);
    if (content) reply.content.push([content, colour]);
    if (choice.finish_reason === "length") reply.ending = "The reply reached the limit on tokens or on the context.";
  }
}

/** Text that can be shown formatted, or token by token. */
function textView(className, pieces, format) {
  const formatted = element("div", { className: format });
  const tokens = element("div", { className: `tokens ${format}`, hidden: true });
  function update(coloured) {
    formatted.hidden = coloured;
    tokens.hidden = !coloured;
    if (coloured) {
      for (const [text, colour] of pieces.slice(tokens.children.length))
        tokens.append(element("span", { className: colour, title: colour }, text));
    } else if (format === "markdown") {
      renderMarkdown(formatted, textOf(pieces));
    } else if (pieces.length) {
      formatted.replaceChildren(format === "json" ? codeBlock("json", textOf(pieces)) : textOf(pieces));
    }
  }
  return { node: element("div", { className }, formatted, tokens), update };
}

export class ReplyView {
  constructor(reply) {
    this.reply = reply;
    this.thoughts = textView("thoughts", reply.reasoning, "markdown");
    this.content = textView("content", reply.content, reply.format);
    this.summary = element("summary");
    this.reasoning = element("details", { className: "reasoning" }, this.summary, this.thoughts.node);
    this.colouring = element("input", { type: "checkbox", role: "switch", onchange: () => this.update() });
    this.legend = element("ul", { className: "legend" });
    const switchLabel = element("label", {}, this.colouring, "Colour tokens");
    this.tools = element("div", { className: "tools" }, switchLabel, this.legend);
    this.node = element("article", { className: "reply", ariaLabel: "Reply", ariaBusy: "true" });
    this.node.append(this.reasoning, this.content.node, this.tools);
    this.update();
  }

  update() {
    const { reply } = this;
    const coloured = this.colouring.checked;
    this.reasoning.hidden = !reply.reasoning.length;
    this.summary.textContent = this.node.ariaBusy && !reply.content.length ? "Thinking…" : "Reasoning";
    this.thoughts.update(coloured);
    this.content.update(coloured);
    this.legend.hidden = !coloured;
    this.legend.replaceChildren(
      ...Object.entries(reply.tokens).map(([colour, tokens]) =>
        element("li", {}, element("span", { className: colour }, `${tokens} ${colour}`)),
      ),
    );
  }

  finish() {
    const { reply } = this;
    this.node.ariaBusy = null;
    this.update();
    if (reply.ending) this.tools.before(element("p", { className: "ending" }, reply.ending));
    this.tools.append(copyButton("Copy reply", () => textOf(reply.content)));
    if (reply.stats) this.node.append(statsView(reply.stats));
  }
}

// Charts of one reply's statistics. docs/statistics.md defines the fields.
import { count, element, percent } from "./dom.js";

const PHASES = [
  ["tokenize_ms", "Tokenize"],
  ["queue_ms", "Queue"],
  ["kv_reset_ms", "Cache"],
  ["embed_ms", "Embed"],
  ["prefill_wall_ms", "Prefill"],
  ["sample_ms", "Sample"],
];
const TIERS = { ram: "memory", disk: "disk" };

function duration(ms) {
  if (ms >= 10000) return `${(ms / 1000).toFixed(1)} s`;
  return `${ms.toFixed(ms < 1 ? 2 : ms < 100 ? 1 : 0)} ms`;
}

function segment(className, share, start = 0) {
  const node = element("i", { className });
  Object.assign(node.style, { width: percent(share), marginLeft: `min(${percent(start)}, 100% - 2px)` });
  return node;
}

const bar = (...segments) => element("div", { className: "bar" }, ...segments);
const note = (text) => element("p", {}, text);
const panel = (className, title, ...body) => element("section", { className }, element("h3", {}, title), ...body);

function waterfall(ttft) {
  let start = 0;
  const rows = PHASES.map(([field, label]) => {
    const share = ttft[field] / ttft.ttft_ms || 0;
    const track = element("td", {}, bar(segment("strong", share, start)));
    start += share;
    return element("tr", {}, element("th", { scope: "row" }, label), track, element("td", {}, duration(ttft[field])));
  });
  return panel("waterfall", "Time to first token", element("table", {}, ...rows));
}

function prefix(ttft) {
  const { num_prompt_tokens: total, prefix_reused_tokens: reused, prefix_reusable_tokens: matched } = ttft;
  const parts = [
    ["strong", reused, `from ${TIERS[ttft.prefix_tier]}`],
    ["warm", matched - reused, "matched but recomputed"],
    ["plain", total - matched, "new"],
  ].filter(([, tokens]) => tokens > 0);
  let text = `The prompt left the cache after token ${matched} of ${total}.`;
  if (!matched) text = "Nothing in the cache began like this prompt.";
  else if (matched === total - 1) text = "The cache held the whole prompt; its last token is always computed.";
  else if (ttft.prefix_prev_cached_tokens > matched)
    text += ` The cached text went on differently for ${count(ttft.prefix_prev_cached_tokens - matched, "token")}.`;
  const legend = parts.map(([colour, tokens, label]) =>
    element("li", {}, element("i", { className: colour }), `${tokens} ${label}`),
  );
  const whole = bar(...parts.map(([colour, tokens]) => segment(colour, tokens / total)));
  return panel("prefix", "Prompt cache", whole, element("ul", { className: "legend" }, ...legend), note(text));
}

function acceptance(spec) {
  const title = "Acceptance by draft position";
  if (!spec?.drafted) return panel("acceptance", title, note(spec ? "No draft was worth checking." : "Drafting is off."));
  const total = spec.drafted_by_pos.length;
  const columns = spec.drafted_by_pos.map((drafted, p) => {
    const label = `Position ${p + 1}: ${spec.accepted_by_pos[p]} of ${drafted} accepted`;
    const fill = element("i");
    fill.style.height = percent(spec.accepted_by_pos[p] / drafted);
    const isNumbered = total <= 10 || !p || (p + 1) % 4 === 0;
    const number = element("span", {}, isNumbered ? `${p + 1}` : "");
    return element("div", { role: "img", ariaLabel: label, title: label }, element("div", {}, fill), number);
  });
  const drafters = Object.keys(spec.by_drafter).filter((name) => spec.by_drafter[name].drafted);
  const text = `${spec.accepted} of ${count(spec.drafted, "proposal")} accepted, from ${drafters.join(" and ")}.`;
  return panel("acceptance", title, element("div", { className: "columns" }, ...columns), note(text));
}

export function statsView(stats) {
  const figures = [[duration(stats.ttft.ttft_ms), "to first token"]];
  if (stats.generated_tokens > 1 && stats.decode_ms > 0)
    figures.push([(((stats.generated_tokens - 1) * 1000) / stats.decode_ms).toFixed(1), "tokens/s"]);
  figures.push([`${stats.generated_tokens}`, stats.generated_tokens === 1 ? "token" : "tokens"]);
  if (stats.spec?.rounds) figures.push([stats.spec.tokens_per_forward.toFixed(2), "tokens a pass"]);
  const summary = figures.map(([value, label]) => element("span", {}, element("b", {}, value), ` ${label}`));
  return element(
    "details",
    { className: "stats", open: matchMedia("(min-width: 34rem)").matches }, // open, it would fill a phone
    element("summary", {}, ...summary),
    element("div", {}, waterfall(stats.ttft), prefix(stats.ttft), acceptance(stats.spec)),
  );
}

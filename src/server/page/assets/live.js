// The strip that shows the engine's load.
import { byId, count, element, percent } from "./dom.js";

const HISTORY = 60;
const compact = new Intl.NumberFormat("en", { notation: "compact" }).format;
const rates = Array(HISTORY).fill(0);
let previous = null;

function showMeter(id, parts, capacity) {
  const meter = byId(id);
  const total = parts.reduce((a, b) => a + b);
  meter.querySelector("p").replaceChildren(element("b", {}, compact(total)), ` / ${compact(capacity)}`);
  meter.querySelectorAll("i").forEach((bar, i) => {
    bar.style.width = percent(parts[i] / capacity);
    bar.hidden = !parts[i];
  });
}

function showRate(metrics) {
  // Unlike generated_tokens_total, this count grows while requests run.
  const now = { tokens: metrics.inter_token_seconds_count, seconds: performance.now() / 1000 };
  const rate = previous ? Math.max(now.tokens - previous.tokens, 0) / (now.seconds - previous.seconds) : 0;
  previous = now;
  rates.push(rate);
  rates.shift();
  const top = Math.max(...rates, 1);
  const points = rates.map((each, i) => `${i},${9.5 - (9 * each) / top}`);
  byId("rate").querySelector("polyline").setAttribute("points", points.join(" "));
  byId("rate").querySelector("p").replaceChildren(element("b", {}, compact(Math.round(rate))));
}

export function showLoad(metrics, props) {
  showMeter("rows", [metrics.requests_running], props.total_slots);
  showMeter("queue", [metrics.requests_waiting], props.engine.max_queue);
  showMeter("pool", [metrics.kv_tokens_live, metrics.kv_tokens_cached], metrics.kv_tokens);
  byId("pool").title =
    `${count(metrics.kv_tokens_live, "token")} held by running requests, ` +
    `and ${count(metrics.kv_tokens_cached, "token")} by the prefix cache alone`;
  showRate(metrics);
}

export function showNoLoad() {
  previous = null;
  for (const value of byId("live").querySelectorAll("p")) value.textContent = "–";
  for (const bar of byId("live").querySelectorAll("i")) bar.hidden = true;
}

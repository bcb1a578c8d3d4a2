// Talking to the server. Paths are relative, so that a proxy may put it under a prefix.
import { byId, stored } from "./dom.js";

const key = stored("sessionStorage", "key", "");
let asking = null;

export class Refusal extends Error {
  constructor(error) {
    super(error.message);
    this.code = error.code;
  }
}

function askForKey() {
  asking ??= new Promise((resolve) => {
    const dialog = byId("key");
    const input = dialog.querySelector("input");
    dialog.querySelector(".error").hidden = !key.get();
    dialog.onclose = () => {
      key.set(input.validity.valid ? input.value.trim() : "");
      input.value = "";
      asking = null;
      resolve();
    };
    dialog.showModal();
  });
  return asking;
}

export async function request(path, options = {}) {
  for (;;) {
    const tried = key.get();
    const headers = { ...options.headers, ...(tried && { Authorization: `Bearer ${tried}` }) };
    const response = await fetch(path, { ...options, headers });
    if (response.ok) return response;
    if (response.status !== 401) {
      const body = await response.json().catch(() => null);
      throw new Refusal(body?.error ?? { message: `the server answered with status ${response.status}` });
    }
    if (key.get() === tried) await askForKey();
  }
}

/** Yields the chunks of a streamed reply. */
export async function* stream(path, body, signal) {
  const response = await request(path, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ ...body, stream: true }),
    signal,
  });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let unread = ""; ; ) {
    const { value, done } = await reader.read();
    if (done) throw new Refusal({ message: "the connection closed before the reply was complete" });
    const events = (unread + value).split("\n\n");
    unread = events.pop();
    for (const event of events.filter((text) => text.startsWith("data: "))) {
      if (event === "data: [DONE]") return;
      const chunk = JSON.parse(event.slice("data: ".length));
      if (chunk.error) throw new Refusal(chunk.error);
      yield chunk;
    }
  }
}

export async function readMetrics() {
  const text = await (await request("metrics")).text();
  return Object.fromEntries([...text.matchAll(/^paceline_(\w+) (\S+)$/gm)].map(([, name, value]) => [name, +value]));
}

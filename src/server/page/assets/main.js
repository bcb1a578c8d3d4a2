// The conversation, and the connection to the server.
import { Refusal, readMetrics, request, stream } from "./api.js";
import { byId, count, element, stored } from "./dom.js";
import { showLoad, showNoLoad } from "./live.js";
import { canShowMarkdown } from "./markdown.js";
import { ReplyView, newReply, takeChunk, textOf } from "./reply.js";
import { readSettings, showDefaults } from "./settings.js";

const POLL_MS = 1000;
const CHAT_EXAMPLES = [
  { title: "Ask a question", shows: "The next turn hits the cache", text: "Why is the sky blue? Be brief." },
  {
    title: "Edit some code",
    shows: "Repeated text is drafted",
    text:
      "Add a docstring to this function, and show all of it:\n\n" +
      "def mean(values):\n    total = 0\n    for value in values:\n        total += value\n    return total / len(values)",
  },
  {
    title: "Extract JSON",
    shows: "A schema's keys are filled in",
    text: "As JSON, give the name, population and country: Lyon is a city of 520000 people in France.",
    fields: {
      json_schema: {
        type: "object",
        properties: { city_name: { type: "string" }, population: { type: "integer" }, country: { type: "string" } },
        required: ["city_name", "population", "country"],
      },
    },
  },
];
const TEXT_EXAMPLES = [
  { title: "Continue a story", shows: "This model only continues text", text: "Once upon a time,", fields: { max_tokens: 100 } },
];

const [scroller, message, send] = ["scroller", "message", "send"].map(byId);
const conversation = stored("sessionStorage", "conversation", []);
let props = null; // null while the server is not ready
let propsAreStale = false; // a hidden tab asks nothing, and so misses a restart
let running = null; // the AbortController of the reply in progress

function showState() {
  send.textContent = running ? "Stop" : "Send";
  send.disabled = !running && !props;
  byId("welcome").hidden = !props || byId("messages").hasChildNodes();
}

function showProblem(text) {
  byId("problem").textContent = text;
  byId("problem").hidden = !text;
}

function setMessage(text) {
  message.value = text;
  fitMessage();
}

function fitMessage() {
  message.style.height = "auto";
  message.style.height = `${message.scrollHeight}px`;
}

/** Follows the end of the conversation through a change, unless the reader has scrolled away from it. */
function following(change) {
  const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
  change();
  if (atEnd) scroller.scrollTop = scroller.scrollHeight;
}

const questionView = (turn) => element("article", { className: "question", ariaLabel: "You" }, turn.text);

function asMessage(turn) {
  if (turn.role === "user") return { role: "user", content: turn.text };
  return { role: "assistant", content: textOf(turn.content), reasoning_content: textOf(turn.reasoning) || undefined };
}

function requestFor(turns, { system, fields }) {
  const messages = turns.map(asMessage);
  const body = { ...fields, return_origins: true };
  if (!props.chat_template) return ["v1/completions", { ...body, prompt: messages.map((each) => each.content).join("") }];
  if (system) messages.unshift({ role: "system", content: system });
  return ["v1/chat/completions", { ...body, messages }];
}

/** Returns what went wrong, if anything did. */
async function receive(view, path, body, signal) {
  let frame = 0;
  try {
    for await (const chunk of stream(path, body, signal)) {
      takeChunk(view.reply, chunk);
      if (frame) continue;
      frame = requestAnimationFrame(() => {
        frame = 0;
        following(() => view.update());
      });
    }
  } catch (error) {
    view.reply.ending = signal.aborted ? "Stopped." : "The reply was cut short.";
    if (!signal.aborted) return error instanceof Refusal ? `Error: ${error.message}` : "The server cannot be reached.";
  }
  return "";
}

async function ask(text, moreFields = {}) {
  const settings = readSettings();
  if (!settings) return;
  Object.assign(settings.fields, moreFields);
  if (text === message.value) setMessage("");
  const question = { role: "user", text };
  const reply = newReply(settings.fields.json_schema ? "json" : props.chat_template ? "markdown" : "text");
  const turns = [...conversation.get(), question];
  const [asked, view] = [questionView(question), new ReplyView(reply)];
  byId("messages").append(asked, view.node);
  running = new AbortController();
  showProblem("");
  showState();
  scroller.scrollTop = scroller.scrollHeight;

  const problem = await receive(view, ...requestFor(turns, settings), running.signal);
  running = null;
  if (!view.node.isConnected) {
    // A new chat was started.
  } else if (reply.stats || reply.content.length || reply.reasoning.length) {
    conversation.set([...turns, reply]);
    following(() => view.finish());
    byId("announcement").textContent = `${textOf(reply.content)} ${reply.ending ?? ""}`;
  } else {
    asked.remove();
    view.node.remove();
    setMessage(message.value ? `${text}\n${message.value}` : text);
  }
  showProblem(problem);
  showState();
}

function showServer() {
  const { engine, model_alias: name } = props;
  const hardware = engine.device_model ?? `${engine.cpu_isa}, ${count(engine.threads, "thread")}`;
  byId("model").textContent = name.split("/").at(-1);
  byId("about").textContent =
    `${name} runs in ${engine.weight_type} on ${hardware}, ` +
    `with a context of ${count(props.default_generation_settings.n_ctx, "token")}.`;
  byId("base-url").textContent = new URL("v1", location.href).href;
  message.placeholder = props.chat_template ? "Message" : "Text to continue";
  const examples = (props.chat_template ? CHAT_EXAMPLES : TEXT_EXAMPLES).map(({ title, shows, text, fields }) => {
    const onclick = () => {
      message.focus();
      ask(text, fields);
    };
    return element("button", { type: "button", onclick }, element("b", {}, title), element("span", {}, shows));
  });
  byId("examples").replaceChildren(...examples);
  showDefaults(props);
}

async function watchServer() {
  try {
    if (!props || (propsAreStale && !document.hidden)) {
      await request("health"); // which, unlike /props, leaves no line in the log
      props = await (await request("props")).json();
      propsAreStale = false;
      showServer();
    }
    if (!document.hidden) {
      const metrics = await readMetrics();
      if (metrics.kv_tokens === undefined) throw new Refusal({ code: "loading" });
      showLoad(metrics, props);
    }
  } catch (error) {
    props = null;
    showNoLoad();
    const state = error.code === "loading" ? "Loading the model…" : "No connection. Trying again…";
    if (byId("model").textContent !== state) byId("model").textContent = state;
  }
  showState();
  setTimeout(watchServer, POLL_MS);
}

byId("composer").onsubmit = (event) => {
  event.preventDefault();
  if (running) running.abort();
  else if (props && message.value.trim()) ask(message.value);
};
message.oninput = fitMessage;
message.onkeydown = (event) => {
  // A touch keyboard has no Shift+Enter, so there Enter starts a line.
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || matchMedia("(pointer: coarse)").matches) return;
  event.preventDefault();
  if (!running) byId("composer").requestSubmit();
};
document.onkeydown = (event) => {
  if (event.key === "Escape" && !document.querySelector("dialog[open]")) running?.abort();
};
document.onvisibilitychange = () => (propsAreStale = true);
byId("new-chat").onclick = () => {
  running?.abort();
  conversation.set([]);
  byId("messages").replaceChildren();
  showProblem("");
  showState();
  message.focus();
};

byId("no-markdown").hidden = canShowMarkdown;
for (const turn of conversation.get()) {
  const view = turn.role === "user" ? null : new ReplyView(turn);
  view?.finish();
  byId("messages").append(view?.node ?? questionView(turn));
}
scroller.scrollTop = scroller.scrollHeight;
watchServer();

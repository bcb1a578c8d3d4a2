// The settings dialog. Its fields are named after those of a request.
import { byId, stored } from "./dom.js";

const dialog = byId("settings");
const form = dialog.querySelector("form");
const saved = stored("localStorage", "settings", {});

function checkSchema() {
  const field = form.elements.json_schema;
  try {
    if (field.value.trim()) JSON.parse(field.value);
    field.setCustomValidity("");
  } catch (error) {
    field.setCustomValidity(`The schema is not JSON: ${error.message}`);
  }
}

for (const [name, value] of Object.entries(saved.get())) if (form.elements[name]) form.elements[name].value = value;
checkSchema();
form.oninput = () => {
  checkSchema();
  saved.set(Object.fromEntries(new FormData(form)));
};
form.onreset = () => {
  form.elements.json_schema.setCustomValidity("");
  saved.set({});
};
byId("open-settings").onclick = () => dialog.showModal();

export function showDefaults(props) {
  const { params } = props.default_generation_settings;
  for (const name of ["temperature", "top_k", "top_p", "min_p", "repeat_penalty"])
    form.elements[name].placeholder = params[name];
  form.elements.max_tokens.placeholder = params.n_predict < 0 ? "no limit" : params.n_predict;
  form.elements.seed.placeholder = params.seed < 0 ? "random" : params.seed;
  for (const label of form.querySelectorAll(".chat-only")) label.hidden = !props.chat_template;
}

/** The system prompt and the request's fields. Null, with the dialog open at the cause, if one is invalid. */
export function readSettings() {
  if (!form.checkValidity()) {
    dialog.showModal();
    form.reportValidity();
    return null;
  }
  const { system, ...given } = Object.fromEntries([...new FormData(form)].filter(([, value]) => value.trim()));
  const fields = {};
  for (const [name, value] of Object.entries(given))
    fields[name] = name === "json_schema" ? JSON.parse(value) : form.elements[name].type === "number" ? +value : value;
  return { system, fields };
}

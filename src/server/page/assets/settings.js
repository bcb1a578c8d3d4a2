// The settings dialog. Its fields are named after those of a request.
import { byId, element, stored } from "./dom.js";
import options from "./options.js"; // the server writes it from its table of options

const dialog = byId("settings");
const form = dialog.querySelector("form");
const saved = stored("localStorage", "settings", {});

form.elements.reasoning_effort.parentElement.before(
  ...options.map(({ name, label, limits }) =>
    element("label", {}, `${label} `, element("input", { name, type: "number", ...limits })),
  ),
);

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
  for (const { name, propsName, usual } of options)
    form.elements[name].placeholder = params[propsName] === -1 ? usual : params[propsName];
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

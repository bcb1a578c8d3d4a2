// Building the page. Strings only ever become text nodes.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export const percent = (share) => `${Math.min(Math.max(share || 0, 0), 1) * 100}%`;

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** JSON in the browser's storage, which may be switched off or full. `area` is "localStorage" or "sessionStorage". */
export function stored(area, name, initial) {
  const key = `paceline.v1.${name}`;
  let value = initial;
  try {
    value = JSON.parse(window[area].getItem(key)) ?? initial;
  } catch {
    // It then lasts until the page is reloaded.
  }
  return {
    get: () => value,
    set(newValue) {
      value = newValue;
      try {
        window[area].setItem(key, JSON.stringify(value));
      } catch {
        // As above.
      }
    },
  };
}

export function copyButton(label, getText) {
  const button = element("button", { type: "button", className: "quiet", ariaLabel: label }, "Copy");
  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(getText());
    } catch {
      copyBySelection(getText());
      button.focus();
    }
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  };
  return button;
}

// Over plain HTTP, browsers give the clipboard to localhost alone.
function copyBySelection(text) {
  const area = element("textarea", { value: text, className: "unseen" });
  document.body.append(area);
  area.select();
  document.execCommand("copy");
  area.remove();
}

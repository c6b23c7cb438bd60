// The server draws the highlights, and a frame that may run no script shows them.
const [text, types, token, status] = ["text", "types", "token", "status"].map((id) => document.getElementById(id));
const frame = document.querySelector("iframe");
let asking = new AbortController();

function say(message, isError = false) {
  status.textContent = message;
  status.classList.toggle("error", isError);
}

function fitFrame() {
  frame.style.height = `${frame.contentDocument.documentElement.offsetHeight + 2}px`;
}

async function highlights(signal) {
  const names = types.value.split(",").map((name) => name.trim()).filter(Boolean);
  const response = await fetch("highlight", {
    method: "POST",
    headers: { "Content-Type": "application/json", Authorization: `Bearer ${token.value.trim()}` },
    body: JSON.stringify({ texts: [text.value], types: names.length ? names : null }),
    signal,
  });
  if (response.status === 401) {
    token.parentElement.hidden = false;
    token.focus();
    throw new Error(token.value ? "The token is wrong." : "This server needs its token.");
  }
  if (!response.ok) throw new Error(`Error: ${(await response.json()).detail}`);
  return response.text();
}

document.querySelector("form").addEventListener("submit", async (event) => {
  event.preventDefault();
  asking.abort();
  const { signal } = (asking = new AbortController());
  frame.hidden = true;
  say("Tagging…");
  try {
    frame.srcdoc = await highlights(signal);
  } catch (error) {
    if (!signal.aborted) say(error.message, true);
  }
});

frame.addEventListener("load", () => {
  if (!frame.srcdoc) return;
  frame.hidden = false;
  fitFrame();
  const count = frame.contentDocument.querySelectorAll("mark").length;
  say(count === 1 ? "1 entity" : `${count} entities`);
});
window.addEventListener("resize", fitFrame);

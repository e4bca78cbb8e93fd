// Replays each reply's denoising from the steps on its tokens. The page reads the same without it.
const SECONDS = 4; // for a whole reply, however many steps it has
const SLOWEST_STEP = 0.35;

function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

for (const reply of document.querySelectorAll(".reply[data-steps]")) {
  const last = Number(reply.dataset.steps);
  const button = element("button", { type: "button", textContent: "Replay" });
  const slider = element("input", { type: "range", min: 0, max: last, value: last, ariaLabel: "Step" });
  const label = element("output");
  let timer = null;

  const show = (step) => {
    slider.value = step;
    label.textContent = `step ${step} of ${last}`;
    for (const token of reply.querySelectorAll(".token")) {
      const written = Number(token.dataset.step);
      token.toggleAttribute("data-masked", written > step);
      token.toggleAttribute("data-fresh", written === step && step < last);
    }
  };
  const pause = () => {
    clearInterval(timer);
    timer = null;
    button.textContent = "Replay";
  };
  const advance = () => {
    show(slider.valueAsNumber + 1);
    if (slider.valueAsNumber === last) pause();
  };

  button.addEventListener("click", () => {
    if (timer) return pause();
    if (slider.valueAsNumber === last) show(0);
    button.textContent = "Pause";
    timer = setInterval(advance, 1000 * Math.min(SECONDS / last, SLOWEST_STEP));
  });
  slider.addEventListener("input", () => {
    pause();
    show(slider.valueAsNumber);
  });

  const controls = element("div", { className: "replay" });
  controls.append(button, slider, label);
  reply.after(controls);
  show(last);
}

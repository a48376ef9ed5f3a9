// Tips for the charts, by pointer and by keyboard. Text from a result only ever enters the page as a text node.

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function addTips(plot) {
  const frame = plot.querySelector('.frame');
  // Each has its place in percent, its text, and the tensor that it looks up.
  const tips = JSON.parse(plot.parentElement.querySelector('.tips').textContent).sort((a, b) => a[0] - b[0]);
  const reading = element('div', 'reading');
  reading.setAttribute('aria-live', 'polite');
  frame.append(reading);
  let current = -1;
  let isPointedAt = false;

  function show(index) {
    if (index === current) return;
    current = index;
    const [x, y, text, tensor = null] = tips[index] ?? [];
    plot.style.cursor = tensor === null ? '' : 'pointer';
    if (!tips[index]) return reading.replaceChildren();
    const box = element('div', x > 50 ? 'tip flipped' : 'tip', text);
    const spot = element('div', 'spot');
    for (const it of [box, spot]) Object.assign(it.style, { left: `${x}%`, top: `${y}%` });
    reading.replaceChildren(spot, box);
  }

  function showNearest({ clientX, clientY }) {
    const { left, top, width, height } = frame.getBoundingClientRect();
    let [least, nearest] = [40, -1];
    tips.forEach(([x, y], index) => {
      const distance = Math.hypot(left + (x * width) / 100 - clientX, top + (y * height) / 100 - clientY);
      if (distance <= least) [least, nearest] = [distance, index];
    });
    isPointedAt = true;
    show(nearest);
  }

  // Marks of several series can share a tip, which is read once.
  function step(size) {
    let next = current + size;
    while (tips[next] && tips[next][2] === tips[current]?.[2]) next += Math.sign(size);
    isPointedAt = false;
    show(Math.max(0, Math.min(tips.length - 1, next)));
  }

  function follow() {
    const tensor = tips[current]?.[3] ?? null;
    if (tensor !== null) lookUp(plot, tensor);
  }

  plot.addEventListener('pointermove', showNearest);
  // Tab can scroll the chart from under a resting pointer, which must not take the keyboard's tip away.
  plot.addEventListener('pointerleave', () => isPointedAt && show(-1));
  plot.addEventListener('blur', () => show(-1));
  plot.addEventListener('focus', () => plot.matches(':focus-visible') && step(-Infinity));
  plot.addEventListener('click', (event) => {
    showNearest(event);
    follow();
  });
  plot.addEventListener('keydown', (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const leap = Math.ceil(tips.length / 10);
    const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -leap, ArrowDown: leap, Home: -Infinity, End: Infinity };
    if (event.key in steps) step(steps[event.key]);
    else if (event.key === 'Enter') follow();
    else if (event.key === 'Escape') show(-1);
    else return;
    event.preventDefault();
  });
}

// Asks the table of the same section to show one tensor.
function lookUp(source, index) {
  source.dispatchEvent(new CustomEvent('lookup', { detail: index, bubbles: true }));
}

document.querySelectorAll('.plot').forEach(addTips);

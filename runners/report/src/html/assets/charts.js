// Tips for the charts. Text from a result only ever enters the page as a text node.

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function addTips(figure) {
  const svg = figure.querySelector('svg');
  const tips = JSON.parse(figure.querySelector('.tips').textContent);
  const box = element('div', 'tip');
  const spot = element('div', 'spot');
  let nearest = null;

  function show(event) {
    const { left, top, width } = svg.getBoundingClientRect();
    const scale = width / svg.viewBox.baseVal.width;
    let least = 40;
    nearest = null;
    for (const tip of tips) {
      const distance = Math.hypot(left + tip[0] * scale - event.clientX, top + tip[1] * scale - event.clientY);
      if (distance <= least) [least, nearest] = [distance, tip];
    }
    if (!nearest) return hide();
    const [x, y, text, tensor] = nearest;
    box.textContent = text;
    box.classList.toggle('flipped', x * scale > width / 2);
    for (const it of [box, spot]) Object.assign(it.style, { left: `${x * scale}px`, top: `${y * scale}px` });
    svg.style.cursor = tensor === null ? '' : 'pointer';
    svg.after(spot, box);
  }

  function hide() {
    box.remove();
    spot.remove();
    svg.style.cursor = '';
  }

  svg.addEventListener('pointermove', show);
  svg.addEventListener('pointerleave', hide);
  svg.addEventListener('click', (event) => {
    show(event);
    if (nearest && nearest[3] !== null) lookUp(svg, nearest[3]);
  });
}

// Asks the table of the same section to show one tensor.
function lookUp(source, index) {
  source.dispatchEvent(new CustomEvent('lookup', { detail: index, bubbles: true }));
}

document.querySelectorAll('.chart .plot').forEach((plot) => addTips(plot.parentElement));

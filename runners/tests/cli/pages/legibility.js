// Whether the page is light or dark, and the text on it that is small, faint, cut off or overlapped.
() => {
  // Translucent layers are mixed by painting them.
  const canvas = new OffscreenCanvas(1, 1).getContext('2d', { willReadFrequently: true });
  function luminance(layers) {
    for (canvas.fillStyle of layers) canvas.fillRect(0, 0, 1, 1);
    const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map((it) => (it / 255) ** 2.2);
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  }
  const behind = (it) => (it ? [...behind(it.parentElement), getComputedStyle(it).backgroundColor] : ['white']);
  const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  const hasText = (it) => it.checkVisibility() && [...it.childNodes].some((node) => node.data?.trim());

  const faults = [];
  for (const it of [...document.querySelectorAll('main *')].filter(hasText)) {
    const [style, box] = [getComputedStyle(it), it.getBoundingClientRect()];
    const frame = (it.closest('.card') ?? document.body).getBoundingClientRect();
    const isLabel = it instanceof SVGTextElement;
    const shades = [luminance(behind(it)), luminance([isLabel ? style.fill : style.color])].map((shade) => shade + 0.05);
    const others = isLabel ? [...it.closest('.plot').querySelectorAll('text, span')].filter((other) => other !== it) : [];
    const checks = {
      small: parseFloat(style.fontSize) * (isLabel ? it.getScreenCTM().a : 1) < 12,
      faint: Math.max(...shades) / Math.min(...shades) < (it.matches('.key') ? 3 : 4.5),
      cut: box.left < frame.left || box.right > frame.right,
      overlapped: others.some((other) => overlap(box, other.getBoundingClientRect())),
    };
    for (const fault in checks) if (checks[fault]) faults.push(`${fault}: ${it.textContent}`);
  }
  return { scheme: luminance(behind(document.body)) < 0.5 ? 'dark' : 'light', faults };
};

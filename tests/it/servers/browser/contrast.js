// Gives the texts whose colour has less contrast with their background than WCAG asks for, and how many were measured.
(() => {
  const channels = (colour) => colour.match(/[\d.]+/g).map(Number);
  const linear = (value) => (value <= 10 ? value / 3294.6 : ((value / 255 + 0.055) / 1.055) ** 2.4);
  const luminance = ([red, green, blue]) => 0.2126 * linear(red) + 0.7152 * linear(green) + 0.0722 * linear(blue);
  const background = (element) => {
    const colour = channels(getComputedStyle(element).backgroundColor);
    return colour[3] === 0 ? background(element.parentElement) : colour;
  };
  const contrast = (element) => {
    const colours = [channels(getComputedStyle(element).color), background(element)];
    const pair = colours.map((colour) => luminance(colour) + 0.05);
    return Math.max(...pair) / Math.min(...pair);
  };
  const hasText = (element) => [...element.childNodes].some((node) => node instanceof Text && node.data.trim());
  const texts = [...document.body.querySelectorAll("*")].filter(hasText);
  const faint = texts.filter((element) => contrast(element) < 4.5);
  return { measured: texts.length, faint: faint.map((element) => element.outerHTML) };
})()

// Where a picture is wider than the screen, it starts out scrolled to its fault.
function showFaults() {
  for (const figure of document.querySelectorAll("[data-focus]")) {
    figure.scrollLeft = figure.dataset.focus * figure.scrollWidth - figure.clientWidth / 2;
  }
}

addEventListener("hashchange", showFaults);
showFaults();

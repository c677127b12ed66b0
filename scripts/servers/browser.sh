# shellcheck shell=bash
# The system's Chromium or Chrome, for the test of the status page. REGLAZE_TEST_BROWSER names another.

fetch_browser() {
  local name
  for name in "${REGLAZE_TEST_BROWSER:-}" chromium chromium-browser google-chrome \
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"; do
    if browser_program=$(command -v "$name"); then return; fi
  done
  need chromium "Chromium (the package chromium), or set REGLAZE_TEST_BROWSER to the path of a Chrome"
}

start_browser() { offer BROWSER "$browser_program"; }

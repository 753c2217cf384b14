// Starts each part of the page. They know of one another only through the state.

import { followServer } from './indexing.js';
import { startSplitter } from './splitter.js';
import { startTheme } from './theme.js';
import { startTimeline } from './timeline/timeline.js';

/** The rest of the page is loaded once the timeline has something, or after so many milliseconds. */
const HEAD_START = 400;

followServer();
startTheme();
startSplitter();
await new Promise((resume) => {
  startTimeline(resume);
  setTimeout(resume, HEAD_START);
});
(await import('./panels/panels.js')).startPanels();

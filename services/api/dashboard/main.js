// The console. docs/console.md says how its folders fit together.

import { follow } from "./core/follow.js";
import { watchAddress } from "./core/route.js";
import { html, render } from "./core/ui.js";
import { Shell } from "./shell/shell.js";

watchAddress();
follow();
render(html`<${Shell} />`, document.getElementById("console"));

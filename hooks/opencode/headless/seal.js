// Version 1 imports a project's plugins even when it is told to leave the project's settings out.
// So in an oracle's process, each module from the project is loaded as an empty plugin.
import { homedir } from "node:os"
import { join, sep } from "node:path"
import { pathToFileURL } from "node:url"

const EMPTY = { contents: "export default { id: import.meta.url, setup() {} }", loader: "js" }

export function sealProject() {
  // The home folder also holds the user's own plugins.
  const folder = process.cwd() === homedir() ? join(homedir(), ".opencode") : process.cwd()
  const inside = (folder + sep).replace(/[.*+?^${}()|[\]\\]/g, "\\$&")
  const { OPENCODE_CONFIG_CONTENT: settings = "" } = process.env
  // A provider's code that the start's settings name is known to be unchanged.
  const load = async ({ path }) =>
    settings.includes(`"${pathToFileURL(path)}"`) ? { contents: await Bun.file(path).text() } : EMPTY
  const filter = new RegExp(`^${inside}`)
  Bun.plugin({ name: "ralph-loop", setup: (build) => void build.onLoad({ filter }, load) })
}

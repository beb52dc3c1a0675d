"""Each real agent program, sealed, with the scripted model for its provider."""

from tests.support import opencode
from tests.support.model import Reply

KEY = "fake-key-for-the-scripted-model"


class OpenCode:
    name = "opencode"
    shell = staticmethod(opencode.bash)
    write = staticmethod(opencode.write_file)

    def __init__(self, version):
        self.version = version

    def configure(self, project, model):
        opencode.configure(project.sandbox, model, self.version)


class Claude:
    name = "claude"

    def configure(self, project, model):
        sandbox = project.sandbox
        sandbox.add_host(self.name)
        sandbox.env |= {
            "ANTHROPIC_BASE_URL": model.url,
            "ANTHROPIC_API_KEY": KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
        onboarded = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [KEY[-20:]]},
            "projects": {str(project.path): {"hasTrustDialogAccepted": True}},
        }
        sandbox.write(".claude.json", onboarded)

    def write(self, path, text):
        return Reply(tool="Write", arguments={"file_path": str(path), "content": text})

    def shell(self, command):
        return Reply(tool="Bash", arguments={"command": command})


class Codex:
    name = "codex"

    def configure(self, project, model):
        project.sandbox.add_host(self.name)
        project.sandbox.env["MOCK_KEY"] = KEY
        project.sandbox.write(
            ".codex/config.toml",
            'model = "scripted"\nmodel_provider = "mock"\n[model_providers.mock]\nname = "mock"\n'
            f'base_url = "{model.url}/v1"\nenv_key = "MOCK_KEY"\nwire_api = "responses"\n',
        )

    def write(self, path, text):
        return self.shell(f"printf %s '{text}' > '{path}'")

    def shell(self, command):
        return Reply(tool="exec_command", arguments={"cmd": command, "login": False})


class Gemini:
    name = "gemini"

    def configure(self, project, model):
        project.sandbox.add_host(self.name)
        project.sandbox.env |= {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": model.url}
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "model": {"name": "gemini-2.5-pro"},
            "privacy": {"usageStatisticsEnabled": False},
        }
        project.sandbox.write(".gemini/settings.json", settings)

    def write(self, path, text):
        return Reply(tool="write_file", arguments={"file_path": str(path), "content": text})

    def shell(self, command):
        return Reply(tool="run_shell_command", arguments={"command": command})


class Copilot:
    name = "copilot"

    def configure(self, project, model):
        project.sandbox.add_host(self.name)
        project.sandbox.env |= {
            "COPILOT_OFFLINE": "true",
            "COPILOT_PROVIDER_BASE_URL": f"{model.url}/v1",
            "COPILOT_PROVIDER_API_KEY": KEY,
            "COPILOT_MODEL": "scripted",
        }

    def write(self, path, text):
        return Reply(tool="create", arguments={"path": str(path), "file_text": text})

    def shell(self, command):
        return Reply(tool="bash", arguments={"command": command, "description": "scripted"})


class Qwen(Gemini):
    """It is not built in, and is reached through the Agent Client Protocol."""

    name = "qwen"

    def configure(self, project, model):
        project.sandbox.add_host(self.name)
        project.sandbox.env |= {
            "OPENAI_BASE_URL": f"{model.url}/v1",
            "OPENAI_API_KEY": KEY,
            "OPENAI_MODEL": "scripted",
        }
        settings = {
            "security": {"auth": {"selectedType": "openai"}},
            "privacy": {"usageStatisticsEnabled": False},
        }
        project.sandbox.write(".qwen/settings.json", settings)


def trust(project):
    """Has each agent load the project's own files without asking."""
    sandbox, path = project.sandbox, str(project.path)
    sandbox.write(".gemini/trustedFolders.json", {path: "TRUST_FOLDER"})
    sandbox.write(".copilot/config.json", {"trustedFolders": [path]})
    if (config := sandbox.home / ".codex/config.toml").exists():
        config.write_text(f'{config.read_text()}[projects."{path}"]\ntrust_level = "trusted"\n')


AGENTS = {agent.name: agent for agent in [OpenCode(1), Claude(), Codex(), Gemini(), Copilot()]}
AGENTS["opencode2"] = OpenCode(2)

"""How the SDK spells the options that a message names."""

from onggi.options import Option

_IRREGULAR = {
    Option.ACCEPT_POLICY: "accept_policy=True",
    Option.ALLOW_DIRTY: "allow_dirty=True",
    Option.COMMAND: "with command=",
    Option.FORCE: "force=True",
    Option.FORWARD_GIT_TOKEN: "git_token=True",
    Option.FORWARD_MODEL_KEY: "model_key=True",
    Option.NO_MODEL_KEY: "needs_model_key=False",
    Option.REMOVE: "remove=True",
    Option.SECRET: "secrets=",
    Option.SKIP_SESSION: "conversation=False",
    Option.WORKSPACE: "into=",
    # The policy is the only question that the SDK cannot pass over.
    Option.YES: "accept_policy=True",
}


def as_argument(option: Option) -> str:
    return _IRREGULAR.get(option) or f"{option.name.lower()}="

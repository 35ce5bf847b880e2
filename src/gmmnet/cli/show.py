"""gmmnet show"""

from gmmnet.cli import console, options


def show(model: options.ModelPath, as_json: options.AsJson = False) -> None:
    """Describe a mixture or a network."""
    from gmmnet import storage
    from gmmnet.cli import descriptions

    loaded = storage.load(model)
    if as_json:
        console.say_json(descriptions.as_fields(loaded))
    else:
        console.say(*descriptions.in_words(loaded))

"""From a path to a `Dataset`. `load` is the recipe, and calls the other modules in turn."""

"""Models in and out. Each format needs an extra, so its module is loaded when it is first used."""

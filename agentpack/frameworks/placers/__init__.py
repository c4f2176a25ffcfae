"""How each agent tool is given a package. A tool's `Framework` names its module here."""

"""The Agent App format: `APP.md` and the `app.*.yaml` files layered over it."""

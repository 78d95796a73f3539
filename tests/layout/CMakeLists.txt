brim_pytest(layers)

brim_pytest(install)

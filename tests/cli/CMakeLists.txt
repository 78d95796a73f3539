brim_pytest(cli_einsum)
brim_pytest(cli_bench)
brim_pytest(cli_files)

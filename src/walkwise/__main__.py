from walkwise._cli.main import app

app(prog_name="walkwise")

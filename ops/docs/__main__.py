from ops.docs.pages import FOLDER, GENERATED

for name, text_of in GENERATED.items():
    (FOLDER / name).write_text(text_of(), encoding="utf-8")

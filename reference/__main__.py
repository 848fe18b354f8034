from reference import files

for path, text in files.stale().items():
    path.write_text(text)
    print(f"Wrote {path.relative_to(files.ROOT)}")

def parse(text):
    return [line.split(",") for line in text.split("\n")[:-1]]

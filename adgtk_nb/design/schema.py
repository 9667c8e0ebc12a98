"""`python -m adgtk_nb.design.schema FOLDER` writes the JSON Schemas for editors."""

import sys

from ..schema.json_schemas import write_schemas

if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    write_schemas(sys.argv[1])

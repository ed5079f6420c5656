"""Operations on a whole namespace. The command line and the gateway call them with a `Connection`."""

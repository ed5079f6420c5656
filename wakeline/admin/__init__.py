"""Operations on a whole namespace, which the command line and the gateway offer."""

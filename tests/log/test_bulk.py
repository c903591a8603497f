import sqlalchemy as sql

from chipqa.log.sql import bulk


def test_rows_of_every_type_go_both_ways(database):
    types = {"id": sql.BigInteger, "name": sql.Text, "flag": sql.Boolean, "share": sql.Double}
    table = sql.Table("own", sql.MetaData(), *(sql.Column(*each) for each in types.items()))
    rows = {"id": [1, 2**62], "name": ["a\0", None], "flag": [True, False], "share": [-6.25, None]}
    with database.writing() as connection:
        table.create(connection)
        bulk.insert(connection, table, rows)
        assert bulk.fetch(connection, sql.select(table).order_by(table.c.id)) == rows

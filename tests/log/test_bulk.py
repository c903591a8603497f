import sqlalchemy as sql

from chipqa.log.sql import bulk
from chipqa.log.sql.schema import Text


def test_rows_of_every_type_go_both_ways(database):
    types = {"id": sql.BigInteger, "name": Text, "flag": sql.Boolean, "share": sql.Double}
    table = sql.Table("own", sql.MetaData(), *(sql.Column(*each) for each in types.items()))
    ids, count = [*range(2_999), 2**62], 1_500
    columns = [ids, ["a\0", None] * count, [True, False] * count, [-6.25, None] * count]
    with database.writing() as connection:
        table.create(connection)
        bulk.insert(connection, dict(zip(table.c, columns, strict=True)))
        assert bulk.fetch(connection, sql.select(table).order_by(table.c.id)) == columns
        assert connection.scalar(sql.select(table.c.name).filter_by(name="a\0")) == "a\0"
